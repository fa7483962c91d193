// What the page reads of the control API's replies. docs/reference/openapi.yaml has the whole.

type Maybe<T> = T | null | undefined;
type Child = Node | string | false | null | undefined;
type Tone = 'good' | 'bad' | 'warn' | 'wait' | 'plain';

interface Usage {
  model?: string; input_tokens?: number; output_tokens?: number; cached_tokens?: number;
  cache_write_tokens?: number; total_tokens?: number; estimated?: boolean;
}

/** A line of the audit log. */
interface Line {
  chain: string; seq: number; ts: string; event: string;
  request_id?: string; session?: string; owner?: string; profile?: string; client?: string;
  method?: string; scheme?: string; host?: string; port?: number; path?: string;
  operation?: string; name?: string; websocket?: boolean; rule?: string; credential?: string;
  labels?: string[]; tags?: Record<string, string>; trace_id?: string; approval?: string;
  decision?: string; reason?: string; message?: string; status?: number; outcome?: string;
  detector?: string; place?: string; bytes_up?: number; bytes_down?: number; duration_ms?: number;
  usage?: Usage; label?: string; count?: number; by?: string; user?: string; cause?: string;
  settled_by?: string; settled_as?: 'approved' | 'denied'; taken_back?: boolean;
}

interface LogPage {
  items: Line[]; next: string | null; warnings?: string[];
  replicas?: { covered: string[]; missing: string[] };
}

interface Approval {
  id: string; state: 'pending' | 'approved' | 'remembered' | 'used' | 'denied';
  session: string; owner: Maybe<string>; profile: string; project: Maybe<string>;
  method: string; origin: string; url: string; operation: Maybe<string>; name: Maybe<string>;
  rule: Maybe<string>; credential: Maybe<string>; cause: Maybe<string>; body_size: number;
  may_remember: boolean; unlisted: boolean; read: boolean; for: Maybe<'host' | 'project'>;
  waiting: boolean | null; preview_base64?: string; preview_cut: boolean;
  created_at: string; expires_at: Maybe<string>; decided_by: Maybe<string>;
}

interface Budget {
  level: string; rule: Maybe<string>; rate: Maybe<string>; resets_at: Maybe<string>;
  used?: Record<string, number>; limits?: Record<string, number>;
}

interface LabelSource {
  label: string; source: string; session: string; at: string;
  method?: string; host?: string; path?: string; rule?: string;
}

interface Session {
  id: string; state: string; owner?: string; profile?: string; project?: string; parent?: string;
  pod_name?: string; created_at?: string; expires_at?: string; credentials?: string[];
  labels?: string[]; label_sources?: LabelSource[]; tags?: Record<string, string>;
  budgets?: Budget[];
}

interface HaltScope { owner?: Maybe<string>; credential?: Maybe<string>; tenant?: string }

interface Halt extends HaltScope {
  by_tenant?: boolean; halted_at: Maybe<string>; unknown: Line[]; unknown_count: number;
}
