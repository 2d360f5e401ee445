"""Arrays of shell commands in the manner of Kaldi's run.pl, on this machine or on Dask.

`arrays` turns the arguments into jobs and runs them, each through `job.run_job`. With Dask,
`cluster` is the side that submits the jobs and `worker` the side that runs them, and `queues`
starts workers through Slurm or SGE. `launch` is how our recipes call a runner such as this one.
"""
