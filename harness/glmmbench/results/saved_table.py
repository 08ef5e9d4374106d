"""A user's table as an Arrow file and back, whatever its columns hold."""

import pandas as pd
import pyarrow as pa

from glmmbench.data.rows import from_arrow
from glmmbench.data.values import level_label


def table_bytes(frame: pd.DataFrame) -> bytes:
    """Without its index. Unlike Parquet, Arrow keeps the order of levels that are numbers."""
    columns = [_column(frame.iloc[:, place]) for place in range(frame.shape[1])]
    table, sink = pa.table(columns, names=list(map(str, frame.columns))), pa.BufferOutputStream()
    with pa.ipc.new_file(sink, table.schema) as writer:
        writer.write_table(table.unify_dictionaries())
    return bytes(sink.getvalue())


def table_from(content: bytes) -> pd.DataFrame:
    table = pa.ipc.open_file(content).read_all()
    table.validate(full=True)
    names = table.column_names  # which may repeat
    return from_arrow(table.rename_columns(list(map(str, range(len(names)))))).set_axis(names, axis=1)


def _column(series: pd.Series) -> pa.Array | pa.ChunkedArray:
    """Values that have no plain type in Arrow become the text that a model knows them by."""
    try:
        cells = pa.array(series, from_pandas=True)
        kind = cells.type.value_type if pa.types.is_dictionary(cells.type) else cells.type
        if not (isinstance(kind, pa.BaseExtensionType) or pa.types.is_nested(kind)):
            return cells
    except (pa.ArrowException, OverflowError, TypeError):
        pass
    if isinstance(series.dtype, pd.CategoricalDtype):
        return pa.array(series.cat.rename_categories(list(map(level_label, series.cat.categories))))
    return pa.array(list(map(level_label, series)), pa.string(), mask=series.isna().to_numpy())
