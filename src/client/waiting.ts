// Waits that an AbortSignal can end. They reject with the signal's reason, as fetch does.

/** `start` is given the means to end the wait, and returns what undoes it. */
export function wait<T>(
  signal: AbortSignal | undefined,
  start: (resolve: (value: T) => void, reject: (error: unknown) => void) => () => void,
): Promise<T> {
  let abort: () => void;
  return new Promise<T>((resolve, reject) => {
    signal?.throwIfAborted();
    const undo = start(resolve, reject);
    abort = () => {
      undo();
      reject(signal?.reason);
    };
    signal?.addEventListener('abort', abort);
  }).finally(() => abort && signal?.removeEventListener('abort', abort));
}

export function sleep(ms: number, signal?: AbortSignal): Promise<void> {
  return wait(signal, (resolve) => {
    const timer = setTimeout(resolve, ms);
    return () => clearTimeout(timer);
  });
}

/** Work that runs once for all who ask at the same time, and is aborted when the last of them has given up. */
export function shared<T>(work: (signal: AbortSignal) => Promise<T>): (signal?: AbortSignal) => Promise<T> {
  let current: { controller: AbortController; result: Promise<T>; callers: number } | undefined;
  return (signal) =>
    wait(signal, (resolve, reject) => {
      if (!current) {
        const controller = new AbortController();
        const result = work(controller.signal).finally(() => {
          if (current?.controller === controller) current = undefined;
        });
        current = { controller, result, callers: 0 };
      }
      const run = current;
      run.callers++;
      run.result.then(resolve, reject);
      return () => {
        if (--run.callers > 0) return;
        if (current === run) current = undefined;
        run.controller.abort();
      };
    });
}
