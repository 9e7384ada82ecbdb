// What the drivers for PostgreSQL share.

type Query = (sql: string) => Promise<{ rows: unknown[] }>;

/** Opens that many of a pool's connections, so that none opens while the clock runs. */
export async function fillPool(query: Query, connections: number): Promise<void> {
  await Promise.all(Array.from({ length: connections }, () => query("select 1")));
}

/** `source` is what follows FROM. */
export async function countRows(query: Query, source: string): Promise<number> {
  const { rows } = await query(`select count(*)::integer from ${source}`);
  return (rows[0] as { count: number }).count;
}
