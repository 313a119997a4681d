"""The argo engine: a Workflow with one task a stage."""
