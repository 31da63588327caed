import { useState } from "preact/hooks";
import { capital } from "../format";
import { useApp } from "../hooks";
import type { LabelColumn, ListRow, Row, Run } from "../types";
import { Button } from "../ui";

const PATIENCE_MS = 5000;
const OUTCOMES = ["success", "partial", "failure"] as const;

export const LABEL_KEYS: [string, string][] = [
  ["1 2 3", "Label as success, partial, failure"],
  ["0", "Withdraw the verdict"],
  ["n", "Write a note"],
];

export const labelKeys = (verdict: (outcome: string) => unknown, note: () => unknown) => ({
  ...Object.fromEntries(["", ...OUTCOMES].map((outcome, key) => [key, () => verdict(outcome)])),
  n: note,
});

/** Store a label. A kernel that has been restarted never answers, which must not pass for success. */
export function useSave() {
  const { ask, fail } = useApp();
  return (trace_id: string, column: LabelColumn, value: string) => {
    const late =
      "This label is not saved yet: the kernel has not answered. If it was restarted, run this cell again.";
    const timer = setTimeout(() => fail(new Error(late)), PATIENCE_MS);
    return ask("label", { trace_id, column, value })
      .then((row) => (fail(undefined), row), fail)
      .finally(() => clearTimeout(timer));
  };
}

export type Labels = ReturnType<typeof useLabels>["labels"];

/** A run as its labels change. What shows is what the workspace says that it has stored. */
export function useLabels(loaded: Run, onLabel?: (row: ListRow, column: LabelColumn) => void) {
  const store = useSave();
  const [saved, setSaved] = useState<Partial<Run>>();
  const run = { ...loaded, ...saved };
  const [editing, setEditing] = useState(false);
  const [state, setState] = useState("");
  const save = (column: LabelColumn, value: string) => {
    setState("Saving…");
    store(run.trace_id, column, value).then((row) => {
      if (!row) return setState("Not saved");
      const { verdict, verdict_source, note, faulty_step } = row;
      setSaved({ verdict, verdict_source, note, faulty_step });
      setState("Saved");
      onLabel?.(row, column);
    });
  };
  const labels = {
    ...{ state, editing },
    verdict: (outcome: string) => save("outcome", outcome),
    blame: (step: string) => save("faulty_step", step === run.faulty_step ? "" : step),
    edit: () => setEditing(true),
    note: (text: string) => (setEditing(false), text !== (run.note ?? "") && save("note", text)),
  };
  return { run, labels };
}

export function Verdicts({ run, labels }: { run: Omit<Row, "findings">; labels: Labels }) {
  return (
    <div class="verdicts" role="group" aria-label="Your label">
      <span class="quiet" role="status">
        {labels.state}
      </span>
      {OUTCOMES.map((outcome, i) => {
        const on = run.verdict_source === "label" && run.verdict === outcome;
        return (
          <Button
            look={`outlined v-${outcome}`}
            icon={outcome}
            on={on}
            title={on ? "Withdraw this label (0)" : `Label as ${outcome} (${i + 1})`}
            onClick={() => labels.verdict(on ? "" : outcome)}
          >
            <span class="wide">{capital(outcome)}</span>
            <kbd>{i + 1}</kbd>
          </Button>
        );
      })}
      <Button look="outlined" icon="note" title="Write a note (n)" onClick={labels.edit} />
    </div>
  );
}
