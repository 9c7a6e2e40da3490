#!/bin/bash
# A SLURM job that saves its work before its time is up, requeues itself, and carries on until it is done.
# Give it the arguments of popstrata, from a shell in which popstrata can be run:
#
#   sbatch scripts/slurm_job.sh run cohort.bed --pheno traits.csv -K 3 --out run1
#   sbatch --time=1-0 --cpus-per-task=32 --mem=64G scripts/slurm_job.sh resume run1 --sweeps 40000
#   sbatch scripts/slurm_job.sh pairs run1
#
#SBATCH --job-name=popstrata
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=8
#SBATCH --mem=16G
#SBATCH --time=04:00:00
#SBATCH --signal=B:USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append
set -u

restarts=${SLURM_RESTART_COUNT:-0}
most_restarts=${POPSTRATA_MOST_RESTARTS:-100}

refuse() {
    echo "slurm_job.sh: $1" >&2
    exit 2
}

case ${1:-} in
run | resume | pairs) ;;
*) refuse "Give a command of popstrata: run, resume or pairs, and its arguments." ;;
esac

# Not every cluster confines a job to what it asked for. The user's own options come later, and win.
allowed=(--threads "${SLURM_CPUS_PER_TASK:-1}")
if ((${SLURM_MEM_PER_NODE:-0})); then
    allowed+=(--memory "$((SLURM_MEM_PER_NODE * 4 / 5))M")
fi
words=("$1" "${allowed[@]}" "${@:2}")

if [[ $1 == run ]]; then
    out="" kept=() # `resume` does not remember the options that change no result
    while (($#)); do
        case $1 in
        --out) out=${2:-} ;;
        --out=*) out=${1#*=} ;;
        --threads | --memory | --checkpoint-every | --scheduler) kept+=("$1" "${2:-}") ;;
        --threads=* | --memory=* | --checkpoint-every=* | --scheduler=* | --no-report | --quiet) kept+=("$1") ;;
        --overwrite) refuse "A requeued job could not tell the old run from the new. Leave out --overwrite." ;;
        esac
        shift
    done
    [[ $out ]] || refuse "Give the run's folder with --out."
    if ((restarts)) && [[ -e $out/summary.json ]]; then
        [[ " ${kept[*]-} " != *" --no-report "* ]] || exit 0
        words=(report -- "$out")
    elif ((restarts)) && [[ -e $out/run.json ]]; then
        words=(resume "${allowed[@]}" ${kept[@]+"${kept[@]}"} -- "$out")
    fi
fi

# USR1 says that time is short. TERM is a cancellation or a preemption, after which SLURM decides what follows.
child="" signalled=""
stop() {
    [[ $signalled == TERM ]] || signalled=$1
    [[ -z $child ]] || kill -TERM "$child" 2>/dev/null
}
trap "stop USR1" USR1
trap "stop TERM" TERM

# In the background, because bash runs no trap during a command in the foreground.
popstrata "${words[@]}" &
child=$!
[[ -z $signalled ]] || kill -TERM "$child"
# A trap ends the wait early, while the checkpoint is still being written.
while kill -0 "$child" 2>/dev/null; do
    wait "$child"
done
wait "$child"
status=$?

if [[ $signalled == USR1 && $status == 143 ]]; then
    if ((restarts >= most_restarts)); then
        echo "slurm_job.sh: Not finished after $restarts restarts. Submit it again, with more --time." >&2
    else
        scontrol requeue "$SLURM_JOB_ID" && exit 0
    fi
fi
exit "$status"
