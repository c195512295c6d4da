"""What a command shows: the terminal, TensorBoard, the report and the summary of a sweep."""
