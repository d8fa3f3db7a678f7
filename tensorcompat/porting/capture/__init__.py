"""Records a source as a graph, and refuses what a graph cannot hold."""
