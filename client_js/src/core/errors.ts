/** A refusal by the service, or by something in between. `code` is the protocol's error code. */
export class StepwireError extends Error {
  override name = "StepwireError";

  constructor(
    readonly code: string,
    message: string,
    readonly retryable: boolean,
  ) {
    super(message);
  }
}

export interface ErrorBody {
  code: string;
  message: string;
  retryable: boolean;
}

/** The error in a reply. A proxy's error page has no code, so the status decides on a retry. */
export async function refusal(response: Response): Promise<StepwireError> {
  const { status } = response;
  const body: { error?: Partial<ErrorBody> } | null = await response.json().catch(() => null);
  return new StepwireError(
    body?.error?.code ?? (status === 401 ? "unauthorized" : `http_${status}`),
    body?.error?.message ?? `The service answered with status ${status}. Check the url option.`,
    status >= 500 || status === 408 || status === 429,
  );
}

/** Anything but an outright refusal (a dropped connection, a garbled frame) may pass. */
export const isFinal = (error: unknown): error is StepwireError =>
  error instanceof StepwireError && !error.retryable;
