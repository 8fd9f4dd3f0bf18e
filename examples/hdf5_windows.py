"""Windows drawn from HDF5 files: `python hdf5_windows.py files.csv 1000000 data/examples`.

The table has the columns path, weight and category, and each file has a dataset named "signal".
"""

import sys

import gristmill as gm

table, count, folder = sys.argv[1:]
plan = gm.plan(table, n=int(count), weights="weight", seed=0)
print(plan.summary("category"))  # Check the balance before days of extraction.
plan.save(f"{folder}-plan.parquet")  # For the auditors.

examples = plan.windows("signal", length=1500).build(folder)  # After a crash, run it again.
print(f"{len(examples):,} windows of shape {examples[0]['signal'].shape}")
