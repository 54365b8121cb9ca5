"""The external benchmark (`tasklib reproduce field`): task families that were designed outside this project."""
