"""What the GPU backends share, which is all that does not depend on an API.

A plan becomes a `Recipe` (recipe.py), and a recipe becomes a launch on a device (launch.py, with
memory.py). Each API supplies its kernels, its devices and a `Launcher`.
"""
