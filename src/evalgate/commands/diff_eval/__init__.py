"""`advanced diff-eval`: a workflow's scores at two git revisions."""
