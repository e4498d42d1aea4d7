import type { ComponentChildren, JSX } from "preact";
import { useMemo, useRef } from "preact/hooks";
import { formatCount } from "../../history/units.ts";
import { useKept } from "./visit.ts";

export interface TableColumn<Row> {
  readonly label: string;
  readonly cell: (row: Row) => ComponentChildren;
  /** A column with a value is set to the right, and the table can be sorted by it. */
  readonly value?: (row: Row) => number | undefined;
}

interface TableProps<Row> {
  readonly rows: readonly Row[];
  readonly columns: readonly TableColumn<Row>[];
  /** The label of a column to sort by at first, largest first. */
  readonly sortBy?: string;
  readonly pageSize?: number;
  readonly isCurrent?: (row: Row) => boolean;
  /** Such rows are shown even if they are past the end of the page. */
  readonly isPinned?: (row: Row) => boolean;
  /** For rows that move, so that the focus goes with them. */
  readonly keyOf?: (row: Row) => string | number;
}

/** A column of amounts, with a dash where there is none. */
export function amounts<Row>(
  label: string,
  value: (row: Row) => number | undefined,
  format: (amount: number) => string = formatCount,
): TableColumn<Row> {
  const cell = (row: Row): ComponentChildren => {
    const amount = value(row);
    return amount ? format(amount) : <span class="muted">–</span>;
  };
  return { label, value, cell };
}

export function Table<Row>(props: TableProps<Row>): JSX.Element {
  const { rows, columns, sortBy, pageSize = 50, isCurrent, isPinned, keyOf } = props;
  const name = columns.map(({ label }) => label).join();
  const [order, setOrder] = useKept(`order of ${name}`, { label: sortBy, descending: true });
  const [limit, setLimit] = useKept(`limit of ${name}`, pageSize);
  const body = useRef<HTMLTableSectionElement>(null);
  const shownBefore = useRef<readonly Row[]>([]);
  const shown = useMemo(() => {
    const value = columns.find(({ label }) => label === order.label)?.value;
    const sign = order.descending ? -1 : 1;
    const sorted = value ? rows.toSorted((a, b) => sign * ((value(a) ?? 0) - (value(b) ?? 0))) : rows;
    // Live figures would otherwise carry off the row that the keyboard is on.
    const isHeld = value && keyOf && body.current?.contains(document.activeElement);
    const placed = isHeld ? inPlace(sorted, shownBefore.current, keyOf) : sorted;
    return placed.filter((row, index) => index < limit || isPinned?.(row));
  }, [rows, order, limit, isPinned]);
  shownBefore.current = shown;

  const heading = ({ label, value }: TableColumn<Row>): JSX.Element => {
    const active = label === order.label;
    const sort = (): void => setOrder({ label, descending: !(active && order.descending) });
    return (
      <th class={value && "number"} aria-sort={active ? (order.descending ? "descending" : "ascending") : undefined}>
        {value ? (
          <button type="button" onClick={sort}>
            {label}
          </button>
        ) : (
          label
        )}
      </th>
    );
  };

  return (
    <div class="table">
      <table>
        <thead>
          <tr>{columns.map(heading)}</tr>
        </thead>
        <tbody ref={body}>
          {shown.map((row) => (
            <tr key={keyOf?.(row)} aria-current={isCurrent?.(row)}>
              {columns.map(({ label, cell, value }) => (
                <td class={value && "number"} data-label={label}>
                  {cell(row)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
      {rows.length > shown.length && (
        <footer>
          {formatCount(shown.length)} of {formatCount(rows.length)}
          <button type="button" onClick={() => setLimit(limit + 100)}>
            Show more
          </button>
        </footer>
      )}
    </div>
  );
}

/** The rows that were shown keep their order, and the others follow. */
function inPlace<Row>(rows: readonly Row[], before: readonly Row[], keyOf: (row: Row) => string | number): Row[] {
  const places = new Map(before.map((row, index) => [keyOf(row), index]));
  const placeOf = (row: Row): number => places.get(keyOf(row)) ?? places.size;
  return rows.toSorted((a, b) => placeOf(a) - placeOf(b));
}

export function byId({ id }: { readonly id: string | number }): string | number {
  return id;
}
