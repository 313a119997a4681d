"""What a model is asked for. One module a task: its targets, loss, figures and decision rule."""
