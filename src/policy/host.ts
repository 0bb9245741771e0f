const MAX_HOST_LENGTH = 261;
// The last label starts with a letter, or the whole is a dotted quad: `0x7f.1` and its kin take the slow path.
const PLAIN_HOST =
  /^(?:(?:[a-z0-9_-]+\.)*[a-z][a-z0-9_-]*|(?:(?:1\d\d|2[0-4]\d|25[0-5]|[1-9]?\d)(?:\.(?=\d)|(?=:|$))){4})(?::\d*)?$/;
const HOST = /^(?:(?:[\w-]+\.)*[\w-]+\.?|\[[0-9a-f:.]+\])(?::\d*)?$/i;

/** A Host header in lower case, with no port or final dot and an address in its shortest form; undefined if it is none. */
export function readHost(authority: string): string | undefined {
  if (authority.length > MAX_HOST_LENGTH) return undefined;
  if (PLAIN_HOST.test(authority)) {
    const colon = authority.indexOf(':');
    return colon < 0 ? authority : authority.slice(0, colon);
  }
  if (!HOST.test(authority)) return undefined;
  return URL.parse(`http://${authority}`)?.hostname.replace(/\.$/, '');
}

export function isLoopback(host: string): boolean {
  return host === 'localhost' || host === '[::1]' || /^127(\.\d+){3}$/.test(host);
}
