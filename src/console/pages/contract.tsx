import type { ComponentChildren, JSX } from 'preact';
import type { Contract } from '../../protocol/contract.ts';
import { isLive } from '../../protocol/display.ts';
import type { ChangeDocument } from '../../protocol/operator.ts';
import { ActionButton } from '../parts/action.tsx';
import { BudgetBar, Reasons } from '../parts/bars.tsx';
import { amendment, approval, banAround, denial, revocation } from '../parts/changes.tsx';
import { Scope, State } from '../parts/contract-cells.tsx';
import { ContractList } from '../parts/contract-list.tsx';
import { ContractLink, History } from '../parts/history.tsx';
import { LiveEvents } from '../parts/live-events.tsx';
import { Panel, Problem, Text, When } from '../parts/panel.tsx';
import { linkTo } from '../route.ts';
import { usePolled } from '../session.ts';

function Terms({ contract }: { contract: Contract }): JSX.Element {
  const { budget, remaining } = contract;
  const others = (member: 'tenant' | 'offer'): JSX.Element => (
    <a href={linkTo('contracts', { [member]: contract[member] })}>
      <Text of={contract[member]} />
    </a>
  );
  const terms: Record<string, ComponentChildren> = {
    Requests: <BudgetBar left={remaining.requests} of={budget.requests} />,
    Mutations: <BudgetBar left={remaining.mutations} of={budget.mutations} />,
    Slots: budget.in_flight && <BudgetBar left={remaining.in_flight ?? 0} of={budget.in_flight} />,
    Offer: others('offer'),
    Tenant: others('tenant'),
    Rate: budget.rate ?? 'no limit of its own',
    Created: <When time={contract.created_at} />,
    Expires: isLive(contract) && <When time={contract.expires_at} />,
    Parent: contract.parent && <ContractLink id={contract.parent} />,
    Name: contract.name && <Text of={contract.name} />,
    Id: <code>{contract.id}</code>,
    Scope: <Scope contract={contract} />,
  };
  return (
    <dl class="terms">
      {Object.entries(terms).map(
        ([term, value]) =>
          value && (
            <div key={term}>
              <dt>{term}</dt>
              <dd>{value}</dd>
            </div>
          ),
      )}
    </dl>
  );
}

export function ContractPage({ id }: { id: string }): JSX.Element {
  const path = `v1/contracts/${id}`;
  const { data: contract, error } = usePolled<Contract>(path, {}, 1000);
  const refusals = usePolled<{ refusals: Record<string, number> }>(`${path}/refusals`).data?.refusals;
  const changes = usePolled<{ changes: ChangeDocument[] }>(`${path}/history`).data?.changes;
  if (!contract) return <Problem message={error} />;

  const offered = { pending: [approval, denial], active: [amendment, revocation] }[contract.state as string] ?? [];
  const actions = [...offered.map((actionOn) => actionOn(contract)), banAround(contract.workload)];
  return (
    <>
      <Problem message={error} />
      <div class="heading">
        <div class="prose">
          <h1>
            <Text of={contract.workload} /> <State of={contract.state} />
          </h1>
          <p class="muted">
            <Text of={contract.purpose} />
          </p>
        </div>
        <div class="buttons">
          {actions.map((action) => (
            <ActionButton key={action.verb} action={action} />
          ))}
        </div>
      </div>
      <div class="split">
        <Panel title="Terms">
          <Terms contract={contract} />
        </Panel>
        <Panel title="Refusals by reason">
          <Reasons counts={refusals} />
        </Panel>
      </div>
      <Panel title="Children">
        <ContractList query={{ parent: id, limit: 10 }} empty="It has no children." />
      </Panel>
      <Panel title="History">
        <History changes={changes?.toReversed()} ofOne />
      </Panel>
      <LiveEvents contract={id} />
    </>
  );
}
