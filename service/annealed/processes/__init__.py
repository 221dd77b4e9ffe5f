"""Starting the processes of a deployment, keeping them alive, and their secrets."""
