"""What emitters share to write Python. It knows no framework."""
