import { useState } from "preact/hooks";
import { capital } from "../format";
import { useApp } from "../hooks";
import type { LabelColumn, ListRow, Row, Run } from "../types";
import { Button } from "../ui";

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

export type Labels = ReturnType<typeof useLabels>["labels"];

/** A run as its labels change. What shows is what the workspace says that it has stored. */
export function useLabels(loaded: Run, onLabel?: (row: ListRow, column: LabelColumn) => void) {
  const { ask, fail } = useApp();
  const [run, setRun] = useState(loaded);
  const [editing, setEditing] = useState(false);
  const [state, setState] = useState("");
  const save = (column: LabelColumn, value: string) => {
    setState("Saving…");
    ask("label", { trace_id: run.trace_id, column, value }).then(
      (row) => {
        const { verdict, verdict_source, note, faulty_step } = row;
        setRun({ ...loaded, verdict, verdict_source, note, faulty_step });
        setState("Saved");
        onLabel?.(row, column);
      },
      (error) => (setState("Not saved"), fail(error)),
    );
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
