/** Idaten for Node and browsers. Each model runs in a worker of its own. */

/** A build of the kernels: relaxed SIMD, SIMD128, or plain WebAssembly. */
export type Tier = "relaxed" | "simd128" | "scalar";

/** Those that this JavaScript engine can run, the fastest first. */
export function supportedTiers(): Tier[];

/** Every failure of the engine. A loaded model stays usable after one. */
export class IdatenError extends Error {
  readonly code:
    | "invalid-argument" | "invalid-file" | "unsupported" | "not-found" | "out-of-memory" | "io"
    | "network" | "context-overflow" | "cancelled" | "busy" | "internal";
}

/** A string is a URL, or in Node a path unless it starts with http:, https: or file:. */
export type Source = string | URL | Blob | ArrayBuffer | ArrayBufferView;

export interface LoadOptions {
  /** By default the fastest. */
  tier?: Tier;
  /** By default about one a core. A page that is not cross-origin isolated always gets one. */
  threads?: number;
  /** Follows a download, in bytes. */
  onProgress?(progress: { loaded: number; total?: number }): void;
  signal?: AbortSignal;
}

export interface Model {
  readonly tier: Tier;
  readonly threads: number;
  /** Stops its work and frees its memory. */
  close(): void;
}

/** The array that holds each element type. f16, bf16 and bool are their bits. */
export interface Arrays {
  f32: Float32Array; f16: Uint16Array; bf16: Uint16Array; f64: Float64Array;
  i8: Int8Array; i16: Int16Array; i32: Int32Array; i64: BigInt64Array;
  u8: Uint8Array; u16: Uint16Array; u32: Uint32Array; u64: BigUint64Array; bool: Uint8Array;
}
export type DType = keyof Arrays;

export interface Port {
  readonly name: string;
  readonly dtype: DType;
  /** Null stands for an extent, or a rank, that each run may choose. */
  readonly shape: readonly (number | null)[] | null;
}

/** Row-major. */
export interface Tensor {
  data: Arrays[DType];
  shape: readonly number[];
}
export type Output = { [T in DType]: { dtype: T; data: Arrays[T]; shape: number[] } }[DType];

export interface Graph extends Model {
  readonly inputs: readonly Port[];
  readonly outputs: readonly Port[];
  /** Takes and gives tensors by name. The inputs are copied before it returns. */
  run(inputs: Record<string, Tensor>): Promise<Record<string, Output>>;
}

/** Loads an ONNX or TFLite model. */
export function loadGraph(source: Source, options?: LoadOptions): Promise<Graph>;

export interface LanguageModelOptions extends LoadOptions {
  /** The most tokens in a sequence; by default the model's. */
  context?: number;
  kv?: "f16" | "q8_0";
  /** Quantises float weights as they load. */
  quant?: "q4_0" | "q4_k_m" | "q5_k_m" | "q6_k" | "q8_0";
}

/** The defaults are the command line's. */
export interface GenerationOptions {
  maxTokens?: number;
  temperature?: number;
  topK?: number;
  topP?: number;
  minP?: number;
  repeatPenalty?: number;
  presencePenalty?: number;
  frequencyPenalty?: number;
  seed?: number;
  stop?: string[];
  /** A JSON Schema. The answer is then a valid value, unless it is cut short. */
  schema?: object;
  /** Ends the answer as cancelled, after the piece that is under way. */
  signal?: AbortSignal;
}

export interface ChatOptions extends GenerationOptions {
  /** From "none" to "max", for a model that thinks. */
  reasoningEffort?: string;
}

export interface Message {
  role: "system" | "user" | "assistant";
  content: string;
}

export interface Answer {
  text: string;
  reasoning: string;
  tokens: number[];
  finishReason: "end" | "stop" | "length" | "context" | "cancelled";
  prefillSeconds: number;
  decodeSeconds: number;
}

/** An answer's pieces, which are made as they are asked for. Leaving the loop cancels the rest. */
export interface Stream extends AsyncIterable<string> {
  /** Once the loop has ended. */
  readonly answer?: Answer;
  /** Runs it to its end. */
  whole(): Promise<Answer>;
}

export interface LanguageModel extends Model {
  readonly context: number;
  readonly hasChatTemplate: boolean;
  /** Continues a text. The spelling of a special token in it is that token. */
  generate(prompt: string, options?: GenerationOptions): Stream;
  /** Answers a conversation, and evaluates only what is new. Messages always stay text. */
  chat(messages: readonly Message[], options?: ChatOptions): Stream;
}

/** Loads a GGUF file, or in Node a Hugging Face folder too. */
export function loadLanguageModel(
  source: Source,
  options?: LanguageModelOptions,
): Promise<LanguageModel>;
