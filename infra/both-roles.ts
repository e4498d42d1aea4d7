import { Stack } from "aws-cdk-lib";
import {
  type AddToPrincipalPolicyResult,
  CompositePrincipal,
  type PolicyStatement,
  type Role,
} from "aws-cdk-lib/aws-iam";
import { DependencyGroup } from "constructs";

/** A program's body runs in the driver and its tasks in executors, so what it is granted goes to both. */
export class BothRoles extends CompositePrincipal {
  override readonly principalAccount: string;

  constructor(private readonly roles: readonly [Role, Role]) {
    super(...roles);
    this.principalAccount = Stack.of(roles[0]).account;
  }

  override addToPrincipalPolicy(statement: PolicyStatement): AddToPrincipalPolicyResult {
    const policies = this.roles.flatMap((role) => role.addToPrincipalPolicy(statement).policyDependable ?? []);
    return { statementAdded: true, policyDependable: new DependencyGroup(...policies) };
  }
}
