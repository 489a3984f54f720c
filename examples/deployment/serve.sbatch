#!/bin/sh
# Serves one model from all the job's nodes: IDATEN_API_KEY=KEY sbatch serve.sbatch MODEL [OPTION...]
# The server listens on the first of them, on every address.
#SBATCH --job-name=idaten
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive
#SBATCH --mem=0

exec mpirun --map-by node --bind-to none idaten serve --host 0.0.0.0 "$@"
