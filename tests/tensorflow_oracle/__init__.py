import os

# The Flex delegate has no oneDNN, whose kernels round and refuse differently.
os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"
