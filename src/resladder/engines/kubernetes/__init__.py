"""The kubernetes engine: a driver Job, which starts one Job a stage."""
