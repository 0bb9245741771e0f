/** Each role may do all that the ones before it may. */
export const ROLES = ['viewer', 'approver', 'admin'] as const;
export type Role = (typeof ROLES)[number];

export const reaches = (role: Role, needed: Role): boolean => ROLES.indexOf(role) >= ROLES.indexOf(needed);

/** How far back a view of usage can look. */
export const WINDOWS = ['1m', '15m', '1h'] as const;
export type UsageWindow = (typeof WINDOWS)[number];
