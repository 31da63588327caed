// The runs of a list or a map: their columns, their rows, and the filters on them.
import { useLayoutEffect, useMemo, useState } from "preact/hooks";
import { maskOf, toBits, total, unpack, type Mask, type Numbers } from "../arrays";
import { useAnswer, useApp } from "../hooks";
import type { ListRow, Opening, PackedColumn } from "../types";

/** Numbers, or codes into `labels`. */
export interface Column {
  values: Numbers;
  labels?: (string | null)[];
}

export interface Filter {
  label: string;
  mask: Mask;
  /** What its control needs, to show how it is set. */
  state?: any;
}

export const column = (packed: PackedColumn): Column =>
  "numbers" in packed
    ? { values: unpack(packed.numbers) }
    : { values: unpack(packed.codes), labels: packed.labels };

export type Roster = ReturnType<typeof useRoster>;

export function useRoster(opening: Opening) {
  const { ask, fail } = useApp();
  const { count } = opening;
  const [filters, setFilters] = useState(new Map<string, Filter>());
  const [labelled, setLabelled] = useState(0);
  const columns = useMemo(() => new Map<string, Promise<Column>>(), []);
  const rows = useMemo(() => new Map<number, ListRow>(), []);

  /** The runs that pass every filter, or every filter but one. */
  const passing = (except?: string) => {
    const masks = [...filters].flatMap(([name, { mask }]) => (name === except ? [] : [mask]));
    return masks.length < 2
      ? (masks[0] as Mask | undefined)
      : maskOf(count, (row) => masks.every((mask) => mask[row]));
  };
  const mask = useMemo(passing, [filters]);
  const bits = useMemo(() => toBits(mask ?? new Uint8Array(count).fill(1)), [mask]);
  useLayoutEffect(() => void ask("select", { bits }).catch(fail), [bits]);

  return {
    ...opening,
    ...{ filters, mask, bits, passing, rows },
    chosen: useMemo(() => (mask ? total(mask) : count), [mask]),
    /** Counts the times that verdicts have changed. */
    labelled,
    relabel() {
      for (const name of ["verdict", "labelled"]) columns.delete(name);
      setLabelled((times) => times + 1);
    },
    column(name: string) {
      if (!columns.has(name)) columns.set(name, ask("column", { name }).then(column));
      return columns.get(name)!;
    },
    filter(name: string, filter?: Filter) {
      setFilters((old) => {
        if (!filter && !old.has(name)) return old;
        const next = new Map(old);
        filter ? next.set(name, filter) : next.delete(name);
        return next;
      });
    },
    clear: () => setFilters(new Map()),
  };
}

export const useColumn = (roster: Roster, name?: string) =>
  useAnswer(
    () => (name && roster.fields.includes(name) ? roster.column(name) : undefined),
    [name, (name === "verdict" || name === "labelled") && roster.labelled],
  );

/** Fetch the rows that are not yet in `roster.rows`, once scrolling or pointing has paused. */
export function useRows({ rows }: Roster, wanted: number[]) {
  const { ask, fail } = useApp();
  const missing = wanted.filter((row) => !rows.has(row));
  const fetch = () =>
    ask("rows", { rows: missing }).then(
      (found) => found.forEach((row, i) => rows.set(missing[i], row)),
      fail,
    );
  useAnswer(() => (missing.length ? fetch() : undefined), [missing.join()], 40);
}

/** Every row, in the order of some values. Rows with no value come last. */
export function sorted(values: Numbers, descending: boolean) {
  const sign = descending ? -1 : 1;
  const keys = Float64Array.from(values, (value) =>
    isNaN(value) ? Number.MAX_VALUE : sign * value,
  );
  return Uint32Array.from(keys, (_, row) => row).sort((a, b) => keys[a] - keys[b] || a - b);
}
