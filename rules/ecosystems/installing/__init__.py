"""When the user's dependency folders are behind a commit's manifests, and the commands that sync a copy of them."""
