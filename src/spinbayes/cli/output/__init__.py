"""What a command shows: the terminal, TensorBoard, the report and the summary of a sweep."""

import pandas as pd

pd.set_option("mode.string_storage", "python")  # Arrow's strings cannot hold a file name that is not UTF-8
