// The JSON Schema for editors, made from the schema that checks the file.
import { z } from 'zod';
import { FOREIGN_KEY, fileSchema } from './schema.ts';
import { LISTS, SECTIONS, SHORTHANDS } from './shapes.ts';

type JsonSchema = z.core.JSONSchema.BaseSchema;

/** Lets `other` stand in place of what the schema describes. zod hands the schema over to be changed in place. */
function allowAlso(schema: JsonSchema, ...others: unknown[]): void {
  const { description: _, default: __, ...usual } = schema;
  for (const key of Object.keys(usual)) delete schema[key];
  schema.anyOf = [usual, ...others] as JsonSchema[];
}

export function policyJsonSchema(): JsonSchema {
  const schema = z.toJSONSchema(fileSchema, {
    io: 'input',
    target: 'draft-7',
    override({ zodSchema, jsonSchema }) {
      const key = SHORTHANDS.get(zodSchema);
      const empty = { type: 'null' };
      if (key && jsonSchema.properties) allowAlso(jsonSchema, jsonSchema.properties[key], { type: 'boolean' }, empty);
      if (LISTS.has(zodSchema) && jsonSchema.items) allowAlso(jsonSchema, jsonSchema.items);
      if (SECTIONS.has(zodSchema)) allowAlso(jsonSchema, empty);
    },
  });
  return { title: 'admitd policy', ...schema, patternProperties: { [FOREIGN_KEY.source]: {} } };
}
