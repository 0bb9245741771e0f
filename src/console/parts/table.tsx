import type { ComponentChildren, JSX } from 'preact';
import { useLayoutEffect } from 'preact/hooks';
import { Loading } from './panel.tsx';

export interface Column<Row> {
  readonly title: string;
  readonly cell: (row: Row) => ComponentChildren;
  /** A `wide` column takes what room the others leave, and cuts its text short. */
  readonly kind?: 'wide' | 'number' | 'actions';
}

interface TableProps<Row> {
  readonly columns: readonly Column<Row>[];
  /** Absent while they load. */
  readonly rows?: readonly Row[];
  readonly keyOf: (row: Row) => string | number;
  readonly empty: string;
}

export function Table<Row>({ columns, rows, keyOf, empty }: TableProps<Row>): JSX.Element {
  // A row that moves to its new rank loses the keyboard's focus.
  const focused = document.activeElement as HTMLElement;
  useLayoutEffect(() => {
    if (document.activeElement === document.body && focused.closest('tr')) focused.focus({ preventScroll: true });
  });

  if (!rows?.length) return rows ? <p class="empty">{empty}</p> : <Loading />;
  return (
    <div class="scroller">
      <table>
        <thead>
          <tr>
            {columns.map(({ title, kind }) => (
              <th key={title} scope="col" class={kind}>
                <span>{title}</span>
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row) => (
            <tr key={keyOf(row)}>
              {columns.map(({ title, cell, kind }) => (
                <td key={title} class={kind}>
                  {cell(row)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}
