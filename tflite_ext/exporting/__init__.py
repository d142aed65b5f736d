"""The C project of `export`: a model's kernels, and their plans as constant data.

`nodes` picks what goes in. `plans`, `node_table` and `user_kernels` write it as C, and `project`
joins that with the fixed files in template/. `model_file` makes the model that goes with them.
"""
