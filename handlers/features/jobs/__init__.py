"""The jobs API: tasks on a branch, a commit or an uploaded archive, with no issue."""
