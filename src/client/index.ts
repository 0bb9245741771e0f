export type { Contract, Problem, ScopeEntry } from '../protocol/contract.ts';
export type { Reason } from '../protocol/reasons.ts';
export { type ChildClient, type Client, createClient } from './client.ts';
export { AdmissionError, AllowanceExhaustedError, ContractOverError, ContractRevokedError } from './errors.ts';
export type { ChildOptions, ClientOptions, Handoff, Terms } from './options.ts';
