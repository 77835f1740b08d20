"""What people see: the terminal, TensorBoard and the pictures. It only reads snapshots."""
