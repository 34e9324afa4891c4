"""Whether what is installed fits a commit's manifests, and the commands that make it fit."""
