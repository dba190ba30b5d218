"""Reading data as users hold it, for tensors, networks and trees alike."""
