"""`eager.epoch` for a GPU, in Triton. One kernel shares out the units, and one each batch."""
