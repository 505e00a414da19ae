"""What the `command` objective is made of: a program's files, its private folders, its process and its output."""
