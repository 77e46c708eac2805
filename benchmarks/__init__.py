"""Speed, memory and accuracy, measured beside the usual way of doing the same job."""
