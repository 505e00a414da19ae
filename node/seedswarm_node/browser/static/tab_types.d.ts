// What the page, the node's worker and the coordinator pass to each other.

/** The two parts of a link's fragment, in hex. */
export interface Link {
  run: string;
  secret: string;
}

export interface Download {
  digest: string;
  size: number;
}

/** The answer to offer.json: see dashboard/tab_routes.py. */
export interface Offer {
  run: string;
  title: string;
  description: string;
  invite: "valid" | "revoked" | "expired" | "unknown";
  /** The runtime's files and `kit`. */
  downloads: Record<string, Download>;
  /** The first of the kit's files, and their number. Only a valid invite is shown those. */
  files: string[];
  file_count: number;
}

/** What a browser keeps of its part in one run. */
export interface Member {
  key: Uint8Array;
  name: string;
  cores: number;
  evaluations: number;
  /** The digest of the kit that its volunteer last pressed Start for. */
  agreed: string;
}

/** What the page gives to the node's worker. */
export interface Orders extends Link {
  files: Record<string, Blob>;
  key: Uint8Array;
  name: string;
  cores: number;
}

/** See display.py. */
export interface Reading {
  name: string;
  standing: string;
  /** Why it was last set aside. */
  rejection: string;
  phase: "offline" | "loading" | "joined";
  idle: string;
  warning: string;
  /** These two count from Start. */
  evaluations: number;
  busySeconds: number;
  rank: number;
  ranked: number;
  share: number;
  generation: number;
  /** Only while the node catches up. */
  target?: number;
  loss?: number;
  done?: number;
  secondsLeft?: number;
}

/** Why a node has stopped: see node.py. A refusal's `code` is that of the protocol. */
export interface Ending {
  kind: "paused" | "finished" | "refused" | "failed";
  code?: string;
  text?: string;
  digest?: string;
}

export type FromNode = { reading: Reading } | { ending: Ending } | { open: number } | { close: number };
