"""Two plug-ins: one reads a small model format, and one writes plain NumPy code.

Install this folder, then run `tensorcompat port xor.mlp --to npcode -o out/`.
"""

from tensorcompat.extend import Plugin

mlp = Plugin(name="mlp", frontend="tensorcompat_mlp.frontend:MlpFrontend")
npcode = Plugin(name="npcode", emitter="tensorcompat_mlp.emitter:NumpyEmitter")
