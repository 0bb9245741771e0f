// What operators may send.
import type { FastifyRequest } from 'fastify';
import { z } from 'zod';
import type { Author } from '../../contracts/service.ts';
import { mapping, text } from '../../policy/shapes.ts';
import { countBetween } from '../../policy/units.ts';
import { isContractId } from '../../redis/ids.ts';

const MAX_REASON_LENGTH = 500;
const MAX_NAME_LENGTH = 2048;

const reasonSchema = text('a reason, for the audit', MAX_REASON_LENGTH);

export const nameSchema = text('a name', MAX_NAME_LENGTH);

export const contractIdSchema = z.string().trim().toLowerCase().refine(isContractId, 'is not a contract id');

/** An id of the wrong form names no contract, which is a 404 like any other. */
export const contractParams = z.object({ id: z.string().trim().toLowerCase() });

export const limitSchema = (usual: number, most: number) => countBetween(1, most).default(usual);

export const withReason = <Shape extends z.ZodRawShape>(shape: Shape) => mapping({ reason: reasonSchema, ...shape });

export const authorOf = ({ operator }: FastifyRequest, reason: string): Author => ({ actor: operator.name, reason });
