"""A long run that survives being stopped: start it again with the same arguments and it carries on.

python scripts/long_run.py cohort.bed runs/cohort -K 3 --sweeps 200000 --pheno traits.csv
"""

import argparse
import sys
from pathlib import Path

import popstrata


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("genotypes")
    parser.add_argument("out", type=Path)
    parser.add_argument("-K", type=int, required=True)
    parser.add_argument("--sweeps", type=int, default=200_000)
    parser.add_argument("--pheno")
    parser.add_argument("--pheno-name")
    parser.add_argument("--memory", default="4G")
    given = parser.parse_args()

    machine = {"memory": given.memory, "checkpoint_every": 300}
    try:
        if (given.out / "run.json").exists():
            result = popstrata.resume(given.out, sweeps=given.sweeps, **machine)
        else:
            labels = {"pheno": given.pheno, "pheno_name": given.pheno_name}
            result = popstrata.run(
                given.genotypes, out=given.out, K=given.K, sweeps=given.sweeps, thin=10, **labels, **machine
            )
    except popstrata.Interrupted as stop:
        print(stop, file=sys.stderr)
        return 128 + stop.signal_number
    except popstrata.InputError as error:
        print(error, file=sys.stderr)
        return 2
    print(result)
    print(result.sets.to_string(index=False))
    return 0


if __name__ == "__main__":
    sys.exit(main())
