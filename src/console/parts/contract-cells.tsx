import type { JSX } from 'preact';
import type { Contract } from '../../protocol/contract.ts';
import { describeScope } from '../../protocol/display.ts';
import { linkTo } from '../route.ts';
import { Text } from './panel.tsx';

export function State({ of: state }: { of: string }): JSX.Element {
  return <span class={`state ${state}`}>{state}</span>;
}

/** Who holds the contract, and what for. */
export function Identity({ contract, isLink }: { contract: Contract; isLink?: boolean }): JSX.Element {
  const who = <Text of={contract.workload} />;
  return (
    <>
      <div class="line">
        {isLink ? <a href={linkTo(`contracts/${contract.id}`)}>{who}</a> : <strong>{who}</strong>}{' '}
        {contract.parent && (
          <span class="tag">
            <Text of={contract.name ?? 'child'} />
          </span>
        )}
      </div>
      <div class="line muted">
        <Text of={contract.purpose} />
      </div>
    </>
  );
}

export function Scope({ contract }: { contract: Contract }): JSX.Element {
  return (
    <ul class="scope">
      {contract.scope.map(describeScope).map((entry) => (
        <li key={entry}>
          <code>
            <Text of={entry} />
          </code>
        </li>
      ))}
    </ul>
  );
}
