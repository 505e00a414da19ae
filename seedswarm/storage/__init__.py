"""What is kept on disk: the database of a run or a node, and the `.seeds` file."""
