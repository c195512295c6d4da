"""The run folder, its format and its migrations. Whatever a folder holds is treated as a stranger's."""
