import type { JSX } from 'preact';
import { STATES } from '../../protocol/contract.ts';
import { ContractList } from '../parts/contract-list.tsx';
import { Choice, Field, onSubmit } from '../parts/form.tsx';
import { linkTo, type Route } from '../route.ts';

const FIELDS = {
  q: 'Any words',
  workload: 'Workload or subject',
  tenant: 'Tenant',
  offer: 'Offer',
  purpose: 'Purpose',
};
const STATE_OPTIONS = [['', 'any'] as const, ...STATES.map((state) => [state, state] as const)];

export function SearchPage({ query }: Route): JSX.Element {
  const search = JSON.stringify(query);
  return (
    <>
      <h1>Contracts</h1>
      <section class="panel">
        <form class="filters" onSubmit={onSubmit((values) => location.assign(linkTo('contracts', values)))}>
          {Object.entries(FIELDS).map(([name, label]) => (
            <Field key={name} label={label} name={name} value={query[name] ?? ''} />
          ))}
          <Choice label="State" name="state" options={STATE_OPTIONS} initial={query.state ?? ''} />
          <button type="submit" class="solid primary">
            Search
          </button>
        </form>
        <ContractList key={search} query={query} empty="No contract matches." />
      </section>
    </>
  );
}
