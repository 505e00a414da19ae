// What the page reads of the coordinator's answers (see view.py), and what its parts pass to each other.

export type Standing = "anchor" | "trusted" | "probation" | "banned";

export interface Member {
  name: string;
  state: Standing;
  reason: string;
  online: boolean;
  relay: boolean;
  vouched: boolean;
  rank: number | null;
  checked: number;
  evaluations: number;
  busy_seconds: number;
  message_bytes: number;
}

export type Leader = Member & { rank: number };

/** A row of the table of nodes. */
export type Row = Member & { away: boolean; ranked: number };

export type RunEvent = [seconds: number, text: string];

export interface Stage {
  generation: number;
  changes: string;
}

/** The answer to zoom.json. */
export interface Curves {
  generation: number;
  curve: [generation: number, mean: number, low: number, high: number][];
  curve_width: number;
  figure_curve: [generation: number, value: number | null][];
}

export type Value = number | string | boolean | null;

/** A parameter's name, with its range or its choices. See naming.py. */
export interface Column {
  name: string;
  low: number | null;
  high: number | null;
  log: boolean;
  choices: Value[] | null;
  is_fixed: boolean;
}

export interface ValueRow extends Column {
  value: Value;
  stderr: number | null;
  bound: "lower" | "upper" | "edge" | null;
  is_undetermined: boolean;
}

export interface Points {
  columns: Column[];
  tried: [loss: number, values: Value[]][];
  failed: Value[][];
  best: [loss: number, values: Value[]] | null;
  is_complete: boolean;
}

export interface Cause {
  count: number;
  text: string;
  points: { generation: number; values: Value[] }[];
}

/** The run's answer. See answer.py. */
export interface Answer {
  edition: string;
  is_read: boolean;
  generation: number;
  /** Null unless the rows are the best that an anchor has measured. */
  loss: number | null;
  rows: ValueRow[];
  correlations: [one: string, other: string, size: number][];
  points: Points | null;
  causes: Cause[];
  failures_grouped: number;
  residuals: { generation: number; loss: number; values: number[]; indices: number[] } | null;
}

/** The answer to status.json. */
export interface Status extends Curves {
  /** The run's public key. */
  identity: string;
  is_local: boolean;
  sees_values: boolean;
  has_values: boolean;
  answer_edition: string | null;
  /** Only in the last status of a coordinator that is closing. Otherwise it is in answer.json. */
  answer?: Answer;
  name: string;
  description: string;
  /** The volunteer's page, if the owner has published its link. */
  link: string;
  role: "coordinator" | "node" | null;
  state: "running" | "paused" | "finished" | "failed" | "stopped";
  activity: Status["state"] | "waiting" | "late" | "stuck" | "gone";
  reason: string;
  stop: { generations?: number; loss?: number; evaluations?: number; minutes?: number; converged?: boolean };
  converged: string | null;
  noisy: boolean;
  residuals: number | null;
  failures: number;
  done: number | null;
  stages: Stage[];
  events: RunEvent[];

  compares: boolean;
  loss: number | null;
  loss_generation: number | null;
  best: { generation: number; loss: number; samples: number } | null;
  log_scale: boolean;
  report: Record<string, number | null>;
  report_generation: number | null;
  report_error: string | null;
  report_error_generation: number | null;
  figure: string;

  evaluations: number;
  pace: { generations: number; evaluations: number } | null;
  seconds: number;
  seconds_left: number | null;
  virtual: boolean;
  parameters: number;
  parameter_bytes: number;
  message_bytes: number;

  nodes: Member[];
  nodes_found: number;
  leaders: Leader[];
  ranked: number;
  states: Record<Standing, number>;
  states_online: Record<Standing, number>;
}

/** One of the main figures at the top of the page. */
export interface Tile {
  id: string;
  title: string;
  value: string;
  note: string;
}

/** A point of a chart, which stands for the generations from `first` to `last`. */
export interface Point {
  x: number;
  first: number;
  last: number;
  mean: number | null;
}

export interface LossPoint extends Point {
  mean: number;
  low: number;
  high: number;
}

export type Span = [first: number, last: number];

export type Trace = Partial<Plotly.PlotData>;

/** What both charts share. */
export interface Frame {
  range: Span;
  stages: Stage[];
  onZoom: (from: number | "", to: number | "") => void;
  redraw: () => void;
}

/** An axis of a small chart. Places go from 0 to 1. */
export interface Axis {
  place: (value: Value) => number;
  ticks: [place: number, text: string][];
}

export interface Dot {
  x: number;
  y: number;
  describe: () => string;
}

export interface Scale {
  height: (loss: number) => number;
  isOff: (loss: number) => boolean;
  key?: string;
  axis: Partial<Plotly.LayoutAxis>;
}
