# How the recipes run their jobs (see docs/jobs.md). Set these here or in the environment, as in
#   "nnet-jobs --scheduler tls://head:8786"         a running Dask cluster
#   "nnet-jobs --cluster slurm --queue batch"       workers that Slurm starts
#   queue.pl                                        or any other of Kaldi's runners

export train_cmd=${train_cmd:-nnet-jobs}
export decode_cmd=${decode_cmd:-nnet-jobs}
