// The changes that operators can make to contracts, and bans.
import type { JSX } from 'preact';
import type { Contract } from '../../protocol/contract.ts';
import { LEVELS } from '../../protocol/contract.ts';
import { describeScope, formatCount, readScopeEntry, visible } from '../../protocol/display.ts';
import type { BanDocument } from '../../protocol/operator.ts';
import type { Action } from './action.tsx';
import { Identity } from './contract-cells.tsx';
import { Choice, Field, type Values } from './form.tsx';
import { Text } from './panel.tsx';

/** The API takes a bare number for seconds, which a person seldom means. */
const TTL = { name: 'ttl', pattern: '.*[A-Za-z].*', title: 'A number and a unit, such as 90s, 30m, 2h or 7d' };

function TermsFields({ contract: { budget } }: { contract: Contract }): JSX.Element {
  return (
    <div class="fields">
      <Field label="Requests" name="requests" placeholder={formatCount(budget.requests)} />
      <Field label="Mutations" name="mutations" placeholder={formatCount(budget.mutations)} />
      <Field label="In flight" name="in_flight" placeholder={budget.in_flight?.toString()} />
      <Field label="Rate" name="rate" placeholder={budget.rate ?? 'such as 50/s'} />
      <Field label="Ends in" placeholder="such as 30m" {...TTL} />
    </div>
  );
}

function bodyOf({ reason, ttl, scope, ...budget }: Values): object {
  const entries = scope?.split(/\s*\n\s*/).map((line) => {
    const entry = readScopeEntry(line);
    if (!entry)
      throw new Error(`Scope: "${line}" is not methods and a path, such as GET,HEAD /docs/** or POST /orders.`);
    return entry;
  });
  return { reason, ttl, scope: entries, budget: Object.keys(budget).length > 0 ? budget : undefined };
}

function onContract(contract: Contract, verb: string, done: string): Omit<Action, 'role' | 'effect'> {
  return {
    verb,
    title: `${verb} this contract`,
    target: <Identity contract={contract} />,
    done: `${done} the contract of ${contract.workload}.`,
    run: async (api, values) => api.send('POST', `v1/contracts/${contract.id}/${verb.toLowerCase()}`, bodyOf(values)),
  };
}

export const revocation = (contract: Contract): Action => ({
  ...onContract(contract, 'Revoke', 'Revoked'),
  role: 'admin',
  tone: 'danger',
  effect: contract.parent
    ? 'It and its children stop at once, and their open responses are cut. Its parent goes on.'
    : "It stops at once with its children and the workload's other contracts under this offer, and open responses are cut. The workload is banned from the offer for one ttl.",
});

export const amendment = (contract: Contract): Action => ({
  ...onContract(contract, 'Amend', 'Amended'),
  role: 'admin',
  effect: 'Raise, lower or extend it. What you leave empty stays as it is.',
  fields: <TermsFields contract={contract} />,
});

export const approval = (contract: Contract): Action => ({
  ...onContract(contract, 'Approve', 'Approved'),
  role: 'approver',
  tone: 'primary',
  effect: 'An empty field is granted as asked. A filled one can only narrow it.',
  fields: (
    <>
      <TermsFields contract={contract} />
      <label class="field">
        <span>Scope, one entry a line</span>
        <textarea
          name="scope"
          rows={3}
          spellcheck={false}
          placeholder={contract.scope.map(describeScope).map(visible).join('\n')}
        />
      </label>
    </>
  ),
});

export const denial = (contract: Contract): Action => ({
  ...onContract(contract, 'Deny', 'Denied'),
  role: 'approver',
  tone: 'danger',
  effect: 'The agent is told at once. It may ask again.',
});

const BAN = {
  verb: 'Ban',
  title: 'Ban a workload, subject or tenant',
  role: 'admin',
  tone: 'danger',
  effect: 'All its contracts are revoked at once, and it gets no new ones until the ban ends.',
  done: 'The ban is in force.',
} as const;

const banLength = <Field label="For how long" placeholder="until it is lifted; or such as 2h" {...TTL} />;

/** A ban on the workload, or on one of the names that its name holds. */
export function banAround(workload: string): Action {
  const names = { workload, subject: workload.split('#')[0], tenant: workload.split('/')[0] };
  const options = LEVELS.map((level) => [level, `The ${level} ${names[level]}`] as const);
  return {
    ...BAN,
    fields: (
      <>
        <Choice label="Whom" name="level" options={options} />
        {banLength}
      </>
    ),
    run: (api, { level = '', ...rest }) => api.send('POST', 'v1/bans', { ...rest, [level]: names[level as 'tenant'] }),
  };
}

export const banByName: Action = {
  ...BAN,
  verb: 'Add a ban',
  fields: (
    <>
      <Choice label="Level" name="level" options={LEVELS.map((level) => [level, level])} />
      <Field label="Name" name="name" placeholder="issuer:tenant/subject#task, as contracts show it" required />
      {banLength}
    </>
  ),
  run: (api, { level = '', name, ...rest }) => api.send('POST', 'v1/bans', { ...rest, [level]: name }),
};

export const lifting = ({ level, name, offer }: BanDocument): Action => ({
  verb: 'Lift',
  title: 'Lift this ban',
  role: 'admin',
  target: <Text of={name} />,
  effect: `The ${level} can agree new contracts again. None that was revoked comes back.`,
  done: `Lifted the ban on ${name}.`,
  run: (api, { reason }) => api.send('DELETE', 'v1/bans', { [level]: name, offer, reason }),
});
