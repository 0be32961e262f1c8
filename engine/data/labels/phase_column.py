"""Find the column of a table that holds the phases, where several could."""

from collections.abc import Collection

from engine.base.errors import BadInput, suggest
from engine.data.labels.columns import (
    END,
    FRAME,
    START,
    TRUTH,
    is_remark,
    phase_column,
    phase_columns,
    prediction_columns,
    spare_columns,
    time_column,
    words,
)
from engine.data.labels.table import TextRow, TextTable


def find_phase_column(table: TextTable, index: int, timed: Collection[int]) -> int | None:
    """Return a column of phases under row `index`, whose columns `timed` hold times or frames."""
    _, header = table.rows[index]
    if chosen := table.choices.among("column", header):
        return header.index(chosen[0])
    if (named := phase_column(header)) is not None:
        return named
    others = [column for column, cell in enumerate(header) if cell and column not in timed]
    spare = [column for column in spare_columns(header) if column in others]
    if len(others) > 1:
        # Any title has words that could be headings, if spaces separate the cells.
        is_title = table.separator == " " or any(table.number(cell) is not None for cell in header)
        spare = [column for column in spare if not is_title and not is_remark(header[column])]
        spare = [column for column in spare if not _holds_fractions(table, index, column)]
    return spare[0] if len(spare) == 1 else None


def _holds_fractions(table: TextTable, index: int, column: int) -> bool:
    cells = (cell for _, row in table.rows[index + 1 : index + 50] for cell in row[column:][:1])
    return any((table.number(cell) or 0) % 1 for cell in cells)


def chosen_column(table: TextTable, header: list[str]) -> int | None:
    """Return the column that the user chose. Predictions need not have it."""
    wanted = table.choices.column
    chosen = table.choices.among("column", header)
    if not wanted or (table.predicted and (not chosen or prediction_columns(header))):
        return None
    if not chosen:
        advice = suggest(wanted, (header[column] for column in spare_columns(header)))
        raise BadInput(
            f"{table.path}: has no column '{wanted}' for {table.choices.prefix}column; {advice}"
        )
    return header.index(table.choose("column", chosen)[0])


def choose_phase_column(table: TextTable, index: int, usual: int) -> tuple[int, list[str]]:
    """Return the column of phases under header row `index`, and a note if there was a choice."""
    _, header = table.rows[index]
    if (wanted := chosen_column(table, header)) is not None:
        return wanted, []
    predictions = prediction_columns(header)
    columns = list(dict.fromkeys([usual, *phase_columns(header), *predictions]))
    columns.sort(key=lambda one: (one in predictions) != table.predicted)
    rivals = [one for one in columns if (one in predictions) == (columns[0] in predictions)]
    chosen = columns[0]
    if rivals[1:]:
        rows = table.below(index, len(header))
        rivals = [one for one in rivals if any(cells[one] for _, cells in rows)] or rivals
        chosen = rivals[0]
        if not all(_say_the_same(rows, chosen, one) for one in rivals):
            chosen = header.index(table.choose("column", [header[one] for one in rivals])[0])
    if (chosen in predictions) != table.predicted:
        _refuse_second_phases(table, header, table.below(index, len(header)), chosen)
    others = [header[column] for column in columns if column != chosen]
    return chosen, [f"the phases are those under '{header[chosen]}', not '{o}'" for o in others[:1]]


def _say_the_same(rows: list[TextRow], one: int, other: int) -> bool:
    """Tell whether the second column only numbers or repeats the phases of the first."""
    pairs = {(cells[one], cells[other]) for _, cells in rows}
    one_to_one = len(pairs) == len(dict(pairs)) == len({second for _, second in pairs})
    return one_to_one and all(second == first or second.isdecimal() for first, second in pairs)


def _refuse_second_phases(
    table: TextTable, header: list[str], rows: list[TextRow], phase: int
) -> None:
    names = {name for name in {cells[phase] for _, cells in rows} if table.number(name) is None}
    for column, heading in enumerate(header):
        is_truth = table.predicted and TRUTH.intersection(words(heading))
        if not heading or is_truth or time_column([heading], (*FRAME, *START, *END)) is not None:
            continue
        pairs = [(cells[phase], cells[column]) for _, cells in rows if cells[column]]
        alike = sum(other == own or other in names for own, other in pairs)
        if 2 * alike > len(rows) and any(other != own for own, other in pairs):
            raise BadInput(
                f"{table.path}: both '{header[phase]}' and '{heading[:40]}' hold phases; head the "
                "predicted ones 'prediction' and the true ones 'label'"
                + f", or choose one with {table.choices.prefix}column"
                * (not table.predicted)
            )
