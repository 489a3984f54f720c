#!/bin/sh
# Serves one model from all the job's nodes: sbatch serve.sbatch MODEL [OPTION...]
# The server listens on the first of them.
#SBATCH --job-name=idaten
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive
#SBATCH --mem=0

exec mpirun --map-by node --bind-to none idaten serve "$@"
