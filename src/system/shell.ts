/** One shell word that means exactly `text`. Scripts made with it are fingerprinted, so its output must not change. */
export function quote(text: string): string {
  return `'${text.replaceAll("'", "'\\''")}'`;
}
